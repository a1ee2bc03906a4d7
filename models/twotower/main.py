"""The same program as `zoo twotower`."""

import zoo

if __name__ == "__main__":
    zoo.main("twotower")

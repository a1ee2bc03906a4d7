"""The same program as `zoo lr`."""

import zoo

if __name__ == "__main__":
    zoo.main("lr")

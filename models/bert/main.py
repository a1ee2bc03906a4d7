"""The same program as `zoo bert`."""

import zoo

if __name__ == "__main__":
    zoo.main("bert")

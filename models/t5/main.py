"""The same program as `zoo t5`."""

import zoo

if __name__ == "__main__":
    zoo.main("t5")

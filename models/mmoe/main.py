"""The same program as `zoo mmoe`."""

import zoo

if __name__ == "__main__":
    zoo.main("mmoe")

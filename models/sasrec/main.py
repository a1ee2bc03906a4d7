"""The same program as `zoo sasrec`."""

import zoo

if __name__ == "__main__":
    zoo.main("sasrec")

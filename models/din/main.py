"""The same program as `zoo din`."""

import zoo

if __name__ == "__main__":
    zoo.main("din")

"""The same program as `zoo deepctr`."""

import zoo

if __name__ == "__main__":
    zoo.main("deepctr")

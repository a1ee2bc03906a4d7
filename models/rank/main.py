"""The same program as `zoo rank`."""

import zoo

if __name__ == "__main__":
    zoo.main("rank")

"""The same program as `zoo tagger`."""

import zoo

if __name__ == "__main__":
    zoo.main("tagger")

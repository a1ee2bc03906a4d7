"""The same program as `zoo skipgram`."""

import zoo

if __name__ == "__main__":
    zoo.main("skipgram")

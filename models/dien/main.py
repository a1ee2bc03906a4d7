"""The same program as `zoo dien`."""

import zoo

if __name__ == "__main__":
    zoo.main("dien")

"""The same program as `zoo tdm`."""

import zoo

if __name__ == "__main__":
    zoo.main("tdm")

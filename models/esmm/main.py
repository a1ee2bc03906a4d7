"""The same program as `zoo esmm`."""

import zoo

if __name__ == "__main__":
    zoo.main("esmm")

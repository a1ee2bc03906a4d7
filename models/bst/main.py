"""The same program as `zoo bst`."""

import zoo

if __name__ == "__main__":
    zoo.main("bst")

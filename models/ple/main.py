"""The same program as `zoo ple`."""

import zoo

if __name__ == "__main__":
    zoo.main("ple")

pytest_plugins = ["runparity.plugin"]

def pytest_configure(config):
    for name in ("benchmark", "vcr"):
        config.addinivalue_line("markers", f"{name}: langchain-tests uses it, in suites that we do not run")

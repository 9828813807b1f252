"""A pytest plug-in that prints the promises for which a test was collected that is sure to run and count."""

EXCUSES = {"skip", "skipif", "xfail"}


def pytest_report_collectionfinish(items):
    counted = [item for item in items if EXCUSES.isdisjoint(mark.name for mark in item.iter_markers())]
    ids = {promise for item in counted for mark in item.iter_markers("promise") for promise in mark.args}
    return " ".join(["tested:", *sorted(ids)])

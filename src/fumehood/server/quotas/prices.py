"""What a call costs: by the operator's prices, or else by the list that genai-prices ships."""

from contextlib import suppress
from fnmatch import fnmatchcase

from fumehood.egress.models import Usage
from fumehood.server.quotas.plans import Models, Price


def cost_of(models: Models, host: str, usage: Usage) -> float:
    """In dollars. This blocks, at first for as long as the list takes to load."""
    if not (usage.input or usage.output):
        return 0.0
    for pattern, price in models.prices:
        if fnmatchcase(usage.model.lower(), pattern.lower()):
            return _at(price, usage)
    listed = _listed(host, usage)
    return _at(models.unknown_price, usage) if listed is None else listed


def _at(price: Price, usage: Usage) -> float:
    read, write = (price.input if each is None else each for each in (price.cache_read, price.cache_write))
    fresh = usage.input - usage.cache_read - usage.cache_write
    given = fresh * price.input + usage.cache_read * read + usage.cache_write * write
    return (given + usage.output * price.output) / 1e6


def _listed(host: str, usage: Usage) -> float | None:
    """The list is never updated from the network. A gateway's host is not on it, but its models may be."""
    import genai_prices
    from genai_prices.data_snapshot import DataSnapshot, get_snapshot

    tokens = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    # One of our own, since the shared one remembers every name for good, and a workload chooses them.
    prices = DataSnapshot(get_snapshot().providers, from_auto_update=False)
    for url in (f"https://{host}/", None):
        with suppress(LookupError, ValueError):
            return float(prices.calc(tokens, usage.model, None, url, None).total_price)
    return None

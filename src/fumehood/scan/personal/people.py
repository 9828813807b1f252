"""People's names, from a spaCy model through Presidio.

Presidio's `AnalyzerEngine` would download a missing model, and its email recogniser fetches a list of
suffixes. So the model is loaded here, and only the recogniser of names is ever made.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

from fumehood.scan.personal.view import Hit

# Lone surrogates, which spaCy cannot hash, and JSON's escapes and quotes.
_NOISE = re.compile(r'[\ud800-\udfff"]|\\(?:u[0-9a-fA-F]{4}|[\\"nrtbf])')
_PIECE = 10_000
"""spaCy refuses a million characters, and its memory grows with what it is given."""


def people(text: str, model: str) -> Iterator[Hit]:
    engine, recogniser = _load(model)
    for at, piece in _pieces(text):
        for found in recogniser.analyze(piece, ["PERSON"], engine.process_text(piece, "en")):
            yield Hit("name", at + found.start, at + found.end, found.score, "named entity")


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    at = 0
    while at < len(text):
        end = at + _PIECE
        if end < len(text):
            cuts = (text.rfind(mark, at + _PIECE // 2, end) + 1 for mark in ("\n", ". ", " "))
            end = next(filter(None, cuts), end)
        yield at, _NOISE.sub(lambda noise: " " * len(noise[0]), text[at:end])
        at = end


@lru_cache(maxsize=4)
def _load(model: str) -> tuple[Any, Any]:
    try:
        spacy = import_module("spacy")
        engine = import_module("presidio_analyzer.nlp_engine").SpacyNlpEngine()
        recogniser = import_module("presidio_analyzer.predefined_recognizers").SpacyRecognizer()
    except ImportError as error:
        raise ImportError("finding names needs Presidio: pip install 'fumehood[presidio]'") from error
    try:
        pipeline = spacy.load(model, exclude=["parser", "tagger", "attribute_ruler", "lemmatizer"])
    except OSError as error:
        raise ValueError(
            f"the spaCy model {model!r} is neither installed nor a model's folder, and is never fetched "
            "unasked: run `python -m spacy download en_core_web_sm`, or give a folder as `names`"
        ) from error
    if not {"ner", "entity_ruler"} & set(pipeline.pipe_names):
        raise ValueError(f"the spaCy model {model!r} finds no entities: choose one with an `ner` component")
    # Presidio files models under a language, and uses the key for nothing else here.
    engine.nlp = {"en": pipeline}
    return engine, recogniser

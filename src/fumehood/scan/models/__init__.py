"""Scanners that ask a model. They can only add findings."""

from fumehood.scan.models.classifier import Classifier
from fumehood.scan.models.review import Reviewer, Reviewers

__all__ = ["Classifier", "Reviewer", "Reviewers"]

"""Retrieve: find the cases nearest to a query."""

from cbrkit.index.duplicates import DuplicateGroups
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.matches import Match, Matches, Ranking
from cbrkit.retrieve.neighbours import Neighbours
from cbrkit.retrieve.questions import Inquiry, Question
from cbrkit.retrieve.relaxation import Relaxation
from cbrkit.retrieve.request import Form, Request
from cbrkit.retrieve.retriever import Retriever
from cbrkit.retrieve.search import Search

__all__ = [
    "Candidates",
    "DuplicateGroups",
    "Form",
    "Inquiry",
    "Match",
    "Matches",
    "Neighbours",
    "Question",
    "Ranking",
    "Relaxation",
    "Request",
    "Retriever",
    "Search",
]

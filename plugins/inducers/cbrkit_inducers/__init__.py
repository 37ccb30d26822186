"""ID3, C4.5 and naive Bayes as reuse strategies, and a case base's decision tree as rules."""

from cbrkit_inducers.bayes import NaiveBayes
from cbrkit_inducers.learners import C45, ID3, tree_of
from cbrkit_inducers.tree import Rule, Tree

__all__ = ["C45", "ID3", "NaiveBayes", "Rule", "Tree", "tree_of"]

from vog.language.clauses import Clause, Reading, Span, Thing
from vog.language.labeller import Labeller, check_sentence, load_labeller

__all__ = ["Clause", "Labeller", "Reading", "Span", "Thing", "check_sentence", "load_labeller"]

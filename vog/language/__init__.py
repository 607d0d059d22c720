from vog.language.labeller import check_sentence, load_labeller

__all__ = ["check_sentence", "load_labeller"]

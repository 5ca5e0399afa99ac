from evals.checks.text import EasedCheck


class Equals(EasedCheck):
    """The reply is an ideal, but for white space round it and the forms of its characters."""

    miss = "The reply does not equal any ideal answer."

    def fits_strictly(self, text: str, ideal: str) -> bool:
        return text.strip() == ideal.strip()

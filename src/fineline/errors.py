"""The errors that Fineline raises on purpose. Each names the input, the cause and, if there is one, the remedy."""


class FinelineError(Exception):
    """Something that the user can put right, such as a missing extra or a model that cannot be downloaded."""


class InputError(FinelineError, ValueError):
    """A photo, label file, prompt or option that cannot be used."""

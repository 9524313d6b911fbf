"""The errors that Fineline raises on purpose. Each message names the input, the cause and, where there is one, the remedy."""


class FinelineError(Exception):
    """Something that the user can put right, such as a missing extra or a model that cannot be downloaded."""


class InputError(FinelineError, ValueError):
    """A photo, label file, prompt or option that cannot be used."""

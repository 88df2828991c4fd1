"""A few slips must not settle how all of a file's other cells are read."""


def are_strays(count: int, rivals: int, *, as_in_training: bool) -> bool:
    """Whether `count` cells that show one way of writing are slips, among `rivals` in another.

    Fewer rivals will do where theirs is the way of the training file.
    """
    return rivals >= count * (3 if as_in_training else 20)

"""How one source spells its numbers and dates."""


class Dialect:
    pass

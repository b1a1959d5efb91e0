"""The sample project that the checker looks at."""


def total(cents: list[int], percent_off: int = 0) -> int:
    return sum(cents) * (100 - percent_off) // 100

"""What a late return costs, in cents."""

DAILY_FINE = 20


def fine(days_late: int) -> int:
    return days_late * DAILY_FINE

import unittest

from prices import total


class Total(unittest.TestCase):
    def test_a_discount_rounds_down(self) -> None:
        self.assertEqual(total([199, 800], percent_off=10), 899)

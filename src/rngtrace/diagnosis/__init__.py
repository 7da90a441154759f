"""Run the rules on one run or two, and turn what they find into a report."""

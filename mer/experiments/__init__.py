"""Run folders, cross-validation, studies, comparisons and reports."""

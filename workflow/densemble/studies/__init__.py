"""One module for each value of the `study` key, with its settings. Its rules are in workflow/rules/."""

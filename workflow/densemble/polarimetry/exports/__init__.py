"""An observation's results in the forms that people and other tools read."""

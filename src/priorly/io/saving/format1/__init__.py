"""The migration of format 1 to format 2.

It works on the file's JSON alone and imports no model, so it stays right however those change.
"""

from priorly.io.saving.format1.renaming import upgrade as upgrade

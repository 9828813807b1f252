from fumehood.cli import enter

enter()

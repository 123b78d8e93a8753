# pytest decides what to train, so this always runs.
.PHONY: paper.pdf
paper.pdf:
	pytest --claims-update
	pytest-claims report report
	pytest-claims check paper.tex
	pdflatex -interaction=batchmode -halt-on-error -draftmode paper.tex
	pdflatex -interaction=batchmode -halt-on-error paper.tex

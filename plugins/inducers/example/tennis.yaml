# The 14 days of the textbook example, which goes back to J. R. Quinlan.
name: play-tennis
cases: tennis.csv
problem:
  outlook: category
  temperature: category
  humidity: category
  wind: category
solution:
  play: category
reuse: id3

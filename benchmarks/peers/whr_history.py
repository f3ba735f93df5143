"""CPU seconds of 50 iterations of whr on the games in a JSON file, and each player's last rating.

A game is the home side, the away side, 'B', 'D' or 'W' for how it ended, the day, and the home
side's advantage in Elo points. The second argument is the variance of a day's step, in those.
"""

import json
import sys
import time
from pathlib import Path

import whr

games = json.loads(Path(sys.argv[1]).read_text())
began = time.process_time()
base = whr.Base(w2=float(sys.argv[2]))
base.create_games(games)
base.iterate(50)
seconds = time.process_time() - began
print(json.dumps([seconds, {player: days[-1][1] for player, days in base.get_ordered_ratings()}]))

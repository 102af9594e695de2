"""How the workstation tools cope with size. Times are CPU seconds.

python bench/workstation.py enttest   500,000 subsets of 95 among 1,024 bits, 1,000 identities
python bench/workstation.py growth    calibrate and evaluate on 50 and 500 generated eyes
"""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from glancekey import eyes
from glancekey_export.calibrate import zeta
from glancekey_export.estimate.enttest import SubsetTest, ent_test


def enttest() -> None:
    random = np.random.default_rng(0)
    bits = random.standard_normal((1000, 192)) @ random.standard_normal((192, 1024)) > 1
    subsets = zeta.sample(10 * np.log(random.uniform(0.7, 0.9, 1024)), 500_000, 95, random)
    start = time.process_time()
    entropies = SubsetTest(bits)(subsets)
    print(f"{len(subsets):,} subsets in {time.process_time() - start:.1f} s")
    sample = [entropies.argmin(), *random.choice(len(subsets), 49)]
    gap = max(abs(ent_test(bits[:, subsets[n]]).bits - entropies[n]) for n in sample)
    print(f"{len(sample)} of them, the weakest included, are within {gap:.1e} bits of direct tests")


def measure(*words: object) -> str:
    command = [sys.executable, "-m", "glancekey", *map(str, words)]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, used = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if status:
        sys.exit(f"{words[0]} failed")
    return f"{words[0]} {used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 1024:.0f} MB"


def growth() -> None:
    with TemporaryDirectory() as scratch:
        people, bundle, have = Path(scratch, "people"), Path(scratch, "bundle-50"), 0
        for count in (50, 500):
            for identity in range(have, count):
                (folder := people / str(identity)).mkdir(parents=True)
                for capture in range(2):
                    cv2.imwrite(str(folder / f"{capture}.pgm"), eyes.generate(identity, capture))
            have, out = count, Path(scratch, f"bundle-{count}")
            target = "--modality", "iris", "--target-bits", 42
            print(count, "eyes:", measure("calibrate", people, "-o", out, *target), flush=True)
            # One bundle for both sizes, so that only the data grows.
            job = "--bundle", bundle, "--enroll", 1, "--probe", 1, "--no-report"
            print(count, "eyes:", measure("evaluate", people, *job), flush=True)


if __name__ == "__main__":
    jobs = {"enttest": enttest, "growth": growth}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("job", choices=jobs)
    jobs[parser.parse_args().job]()

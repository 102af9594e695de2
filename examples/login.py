"""A login app: it enrols you the first time, and afterwards shows the note that you left.

python examples/login.py USER STORE CAMERA
"""

import sys
from functools import partial
from getpass import getpass

from glancekey import Bundle, Enroller, GlancekeyError, Store, UnknownUser, Vault, Verifier
from glancekey.camera import Camera


def show(state: str) -> None:
    print(f"{state:20}", end="\r", file=sys.stderr)


def main(user: str, folder: str, source: str) -> None:
    bundle, store = Bundle.load("face"), Store(folder)
    pin = getpass("PIN: ")
    try:
        with Camera(source) as camera:
            key = Verifier(bundle, store).verify(user, camera, pin=pin, feedback=show)
    except UnknownUser:
        note = input("You are new here. Leave yourself a note: ")
        enroller, tell = Enroller(bundle, store), partial(print, "Your recovery code is")
        with Camera(source) as camera:
            key = enroller.enroll(user, camera, pin=pin, show_code=tell, feedback=show)
        Vault(store).seal(user, "note", note.encode(), key=key)
        print("Enrolled.")
    else:
        print(f"Welcome back, {user}:", Vault(store).unseal(user, "note", key=key).decode())


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except GlancekeyError as error:
        sys.exit(str(error))

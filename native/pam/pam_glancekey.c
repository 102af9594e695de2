/* Face login through `glancekey daemon`. docs/login.md has the options and the rules.
 *
 * The password modules after this one do not prompt once PAM_AUTHTOK is set, and count a wrong
 * value as a failed login. So they never get what may be the PIN. PAM_AUTH_ERR asks the stack to
 * end at once; PAM_AUTHINFO_UNAVAIL asks it to go on to the password. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>

#include <security/pam_ext.h>
#include <security/pam_modules.h>

#include "wire.h"

#define EXPORT __attribute__((visibility("default")))
#define BRIEF_SHARE 6 /* a request that needs no camera gets a sixth of the timeout */
#define LONGEST_TIMEOUT 300
#define RESEAL "glancekey-reseal"
#define PIN_PROMPT "Face PIN or password: "
#define FACE_PROMPT "Enter for face login, or password: "
#define PASSWORD_PROMPT "Password: "
#define NOT_A_PASSWORD "\nwithheld by glancekey"

struct attempt {
    pam_handle_t *pam;
    const char *socket, *user;
    int timeout;
    bool silent, reseal;
    char note[200]; /* goes before the next prompt */
    struct gk_reply reply;
};

static bool read_options(struct attempt *attempt, int argc, const char **argv) {
    for (int i = 0; i < argc; i++) {
        bool valid = true;
        if (!strncmp(argv[i], "socket=", 7)) {
            attempt->socket = argv[i] + 7;
            valid = attempt->socket[0] == '/';
        } else if (!strncmp(argv[i], "timeout=", 8)) {
            char *end;
            long seconds = strtol(argv[i] + 8, &end, 10);
            valid = !*end && seconds > 0 && seconds <= LONGEST_TIMEOUT;
            attempt->timeout = (int)seconds;
        } else if (!strcmp(argv[i], "reseal")) {
            attempt->reseal = true;
        } else {
            valid = false;
        }
        if (!valid) {
            pam_syslog(attempt->pam, LOG_ERR, "bad option: %s", argv[i]);
            return false;
        }
    }
    return true;
}

static const char *item(pam_handle_t *pam, int type) {
    const void *value = NULL;
    return pam_get_item(pam, type, &value) == PAM_SUCCESS && value ? value : "";
}

/* Some screen lockers give "localhost" as the host. So may sshd, whose terminal is "ssh". */
static bool is_remote(pam_handle_t *pam) {
    const char *host = item(pam, PAM_RHOST);
    return (*host && strcmp(host, "localhost")) || !strcmp(item(pam, PAM_TTY), "ssh") ||
           getenv("SSH_CONNECTION");
}

static void show(void *context, const char *text) {
    const struct attempt *attempt = context;
    /* Nobody could pass a request to turn the head that was kept silent. */
    bool request = !strncmp(text, "turn ", 5) || !strcmp(text, "look ahead");
    /* SDDM takes any message for the start of a password change, and then answers no prompt. */
    if ((request || !attempt->silent) && strcmp(item(attempt->pam, PAM_SERVICE), "sddm"))
        pam_info(attempt->pam, "Face login: %s", text);
}

/* sudo asks for silence, and would otherwise want the password with no reason given. */
static void explain(struct attempt *attempt, const char *text) {
    show(attempt, text);
    if (attempt->silent)
        snprintf(attempt->note, sizeof attempt->note, "Face login: %.180s. ", text);
}

static bool ask(struct attempt *attempt, int seconds, const char *verb, const char *pin,
                const char *password) {
    struct gk_request request = {verb, attempt->user, pin, password};
    int error = gk_ask(attempt->socket, seconds, &request, &attempt->reply, show, attempt);
    if (error)
        pam_syslog(attempt->pam, LOG_WARNING, "%s: %s", attempt->socket,
                   error == EPERM ? "the listener is not root" : strerror(error));
    return !error;
}

static bool ask_briefly(struct attempt *attempt, const char *verb, const char *password) {
    return ask(attempt, (attempt->timeout + BRIEF_SHARE - 1) / BRIEF_SHARE, verb, "", password);
}

static bool replied(const struct attempt *attempt, const char *status) {
    return !strcmp(attempt->reply.status, status);
}

static void discard(char *secret) {
    if (secret) explicit_bzero(secret, strlen(secret));
    free(secret);
}

/* Tells the `reseal` line whether the daemon has yet to hear this login's password. */
static void want_reseal(pam_handle_t *pam, bool wanted) {
    static char yes;
    (void)pam_set_data(pam, RESEAL, wanted ? &yes : NULL, NULL);
}

/* Returns NULL if the caller cannot answer. */
static char *prompt(struct attempt *attempt, const char *question) {
    char *typed = NULL;
    int asked =
        pam_prompt(attempt->pam, PAM_PROMPT_ECHO_OFF, &typed, "%s%s", attempt->note, question);
    *attempt->note = '\0';
    if (asked == PAM_SUCCESS) return typed;
    discard(typed);
    return NULL;
}

/* Gives the password modules their answer, and leaves the verdict to them. */
static int pass_on(struct attempt *attempt, const char *password) {
    int result = pam_set_item(attempt->pam, PAM_AUTHTOK, password);
    return result == PAM_SUCCESS ? PAM_AUTHINFO_UNAVAIL : PAM_AUTH_ERR;
}

/* `typed` did not log in, and may be the PIN. A caller with one field would give it to the next
 * module too, so this one asks for the password itself, and ends the login if nothing new comes. */
static int fall_back(struct attempt *attempt, const char *typed) {
    char *password = prompt(attempt, PASSWORD_PROMPT);
    bool fresh = password && strcmp(password, typed);
    /* NOT_A_PASSWORD is for a stack that goes on in spite of PAM_AUTH_ERR. */
    int result = pass_on(attempt, fresh ? password : NOT_A_PASSWORD);
    discard(password);
    if (fresh) return result;
    want_reseal(attempt->pam, false);
    return PAM_AUTH_ERR;
}

static int look(struct attempt *attempt, const char *typed) {
    /* Should the login outlast its time, the password must still be told from the PIN. */
    bool answered = ask(attempt, attempt->timeout, "login", typed, "");
    if (answered && replied(attempt, "ok")) {
        want_reseal(attempt->pam, false);
        const char *password = attempt->reply.text;
        return *password ? pam_set_item(attempt->pam, PAM_AUTHTOK, password) : PAM_SUCCESS;
    }
    if ((answered || (*typed && ask_briefly(attempt, "check", typed))) &&
        replied(attempt, "is-password")) {
        want_reseal(attempt->pam, false);
        return pass_on(attempt, typed);
    }
    explain(attempt, answered ? attempt->reply.text : "no answer in time");
    return fall_back(attempt, typed);
}

/* It prompts even when there is no PIN: some lockers call PAM as soon as they have locked. */
static int log_in(struct attempt *attempt) {
    want_reseal(attempt->pam, false);
    /* Asked first, so that nobody types a PIN for a daemon that cannot use it. */
    if (!ask_briefly(attempt, "status", "")) return PAM_AUTHINFO_UNAVAIL;
    bool face_alone = replied(attempt, "ok");
    const char *question = face_alone ? FACE_PROMPT : PIN_PROMPT;
    if (replied(attempt, "locked-out")) {
        explain(attempt, attempt->reply.text);
        question = PASSWORD_PROMPT;
    } else if (!face_alone && !replied(attempt, "needs-pin")) {
        return PAM_AUTHINFO_UNAVAIL;
    }
    want_reseal(attempt->pam, true);
    char *typed = prompt(attempt, question);
    int result = typed && (*typed || face_alone) ? look(attempt, typed) : PAM_AUTHINFO_UNAVAIL;
    discard(typed);
    return result;
}

/* After a password login, lets the daemon seal that password for the next face login. */
static int reseal(struct attempt *attempt) {
    const void *wanted = NULL;
    const char *password = item(attempt->pam, PAM_AUTHTOK);
    if (pam_get_data(attempt->pam, RESEAL, &wanted) == PAM_SUCCESS && wanted && *password)
        ask_briefly(attempt, "check", password);
    want_reseal(attempt->pam, false);
    return PAM_IGNORE;
}

EXPORT int pam_sm_authenticate(pam_handle_t *pam, int flags, int argc, const char **argv) {
    struct attempt attempt = {.pam = pam,
                              .socket = "/run/glancekey.sock",
                              .timeout = 12,
                              .silent = (unsigned)flags & PAM_SILENT};
    if (!read_options(&attempt, argc, argv)) return PAM_SERVICE_ERR;
    /* Not PAM_IGNORE, which a stack that requires this module would take for a pass. */
    if (!attempt.reseal && is_remote(pam)) return PAM_AUTHINFO_UNAVAIL;
    if (pam_get_user(pam, &attempt.user, NULL) != PAM_SUCCESS || !attempt.user)
        return PAM_USER_UNKNOWN;
    int result = attempt.reseal ? reseal(&attempt) : log_in(&attempt);
    explicit_bzero(&attempt.reply, sizeof attempt.reply);
    return result;
}

EXPORT int pam_sm_setcred(pam_handle_t *pam, int flags, int argc, const char **argv) {
    (void)pam, (void)flags, (void)argc, (void)argv;
    return PAM_SUCCESS;
}

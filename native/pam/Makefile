# Builds pam_glancekey.so; needs libpam0g-dev. `install` copies files and enables nothing.
BUILD ?= .
PAMDIR ?= /usr/lib/$(shell $(CC) -print-multiarch)/security
UNITDIR ?= /usr/local/lib/systemd/system
PROGRAM ?= /opt/glancekey/bin/glancekey
CFLAGS ?= -O2 -D_FORTIFY_SOURCE=2
LDLIBS ?= -lpam
STRICT = -std=c11 -Wall -Wextra -Wconversion -Wshadow -fstack-protector-strong -fvisibility=hidden

MODULE = $(DESTDIR)$(PAMDIR)/pam_glancekey.so
STACK = $(DESTDIR)/etc/pam.d/glancekey
UNITS = $(DESTDIR)$(UNITDIR)
PROFILES = $(DESTDIR)/usr/share/pam-configs

$(BUILD)/pam_glancekey.so: pam_glancekey.c wire.c wire.h
	$(CC) $(STRICT) $(CPPFLAGS) $(CFLAGS) -shared -fPIC -Wl,-z,defs,-z,relro,-z,now $(LDFLAGS) \
		-o $@ $(filter %.c,$^) $(LDLIBS)

install: $(BUILD)/pam_glancekey.so
	install -Dm644 $< $(MODULE)
	test -e $(STACK) || install -Dm644 config/password-stack $(STACK)
	install -Dm644 -t $(UNITS) config/glancekey.service config/glancekey.socket
	sed -i 's|@PROGRAM@|$(PROGRAM)|' $(UNITS)/glancekey.service
	install -Dm644 config/glancekey.profile $(PROFILES)/glancekey
	install -Dm644 config/glancekey-reseal.profile $(PROFILES)/glancekey-reseal

uninstall:
	rm -f $(MODULE) $(STACK) $(UNITS)/glancekey.service $(UNITS)/glancekey.socket \
		$(PROFILES)/glancekey $(PROFILES)/glancekey-reseal

clean:
	rm -f $(BUILD)/pam_glancekey.so

.PHONY: install uninstall clean

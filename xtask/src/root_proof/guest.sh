# One step of the proof, as the machine's first process. Each result is a subject, a test and a verdict.
[ $$ = 1 ] && [ -n "${AIRLOCK_PROOF-}" ] || { echo "refusing to run outside root-proof's machine" >&2; exit 1; }
target=$(cat /payload/target)
export PATH=$target/debug:/usr/local/bin:/usr/bin:/usr/sbin
mkdir -p "$target/debug" && mkdir -m 1777 "$target/tmp"
cp /payload/airlock* /payload/suite "$target/debug" && chmod -R a+rwX "$target/debug"
cp -a /payload/etc /etc && chown -R 0:0 /etc
ln -s /proc/self/fd /dev/fd && ln -s fd/1 /dev/stdout
printf 'root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/home/user:/bin/sh\n' > /etc/passwd
printf 'root:x:0:\nnogroup:x:65534:\n' > /etc/group
echo 'root:*:1::::::' > /etc/shadow && chmod 600 /etc/shadow
echo '127.0.0.1 localhost' > /etc/hosts
echo 'nameserver 127.0.0.1' > /etc/resolv.conf
echo 'hosts: files dns' > /etc/nsswitch.conf
echo 0123456789abcdef0123456789abcdef > /etc/machine-id

check() { if "${@:3}"; then echo "PROOF $1 $2 ok"; else echo "PROOF $1 $2 FAILED"; fi; }

# With CI set, a test that cannot run fails, and is not taken for one that passed.
promises() {
  CI=1 PROMISES=${1#off:} suite --test-threads 2 promises:: --skip with_landlock --skip without_namespaces 2>&1 | tee /tmp/results
  sed -n "s/^test \(promises[^ ]*\) \.\.\. \(.*\)/PROOF $1 \1 \2/p" /tmp/results
}

# As an ordinary user, in a desktop session of their own.
as_user() {
  setpriv --reuid=65534 --regid=65534 --clear-groups env -C /home/user HOME=/home/user \
    XDG_CURRENT_DESKTOP=GNOME dbus-run-session bash -ec "$1"
}
mode='gsettings get org.gnome.system.proxy mode'
earlier='gsettings get org.gnome.system.proxy.http host | grep -q company.test'

case $AIRLOCK_PROOF in
suite)
  for subject in user:auto root:auto user:landlock root:landlock; do promises $subject; done
  check steering live-grants-and-shell env CI=1 suite --test-threads 2 steering::paths::a_path_is_there \
    steering::paths::grants_within steering::paths::a_grant_that_the_host steering::joining::a_command
  echo 0 > /proc/sys/user/max_user_namespaces
  promises off:user:landlock
  install -d -o 65534 /home/user /home/user/project
  check off auto-refuses as_user 'cd project; ! airlock run touch ran 2> stderr && grep confine-unavailable stderr && test ! -e ran'
  check off both-ways-are-given as_user 'cd project; airlock run true 2>&1 | tr -d "\n" | grep "max_user_namespaces.*landlock"'
  ;;
take-over)
  mount /dev/vda /home && install -d -o 65534 /home/user
  as_user "printf \"[/]\nmode='manual'\n[http]\nhost='company.test'\nport=3128\n\" | dconf load /system/proxy/" && sync
  as_user "airlock takeover on; ! $earlier; echo PROOF power taken ok; echo PROOF done; sleep infinity"
  ;;
log-in)
  mount /dev/vda /home
  check power stranded as_user "! $earlier && $mode | grep -q manual"
  entry=.config/autostart/airlock-takeover.desktop
  check power repaired as_user "gio launch $entry | cat; $earlier; test ! -e $entry"
  ;;
esac
echo PROOF done
exec sleep infinity

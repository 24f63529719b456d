//! A model test of [`apply`]. It runs random sequences of crashes, the user's commands and other
//! people's changes, against a desktop that writes one field at a time.

use std::cell::{Cell, RefCell};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::desktop::DesktopKind;
use crate::journal::{Slot, Upstream};
use crate::settings::{Field, FieldName, Mode, RawValues};

const PORT: u16 = 1080;
const SLOT: &str = "system";
const FOREIGN_BYPASS: &str = "theirs.test";
const NO_CRASH: usize = usize::MAX;

/// A desktop with one slot, and the disk that holds the journal.
struct Machine {
    settings: RefCell<ProxySettings>,
    journal: RefCell<Journal>,
    /// How many more steps, of writing to either, succeed before the writer crashes.
    steps_until_crash: Cell<usize>,
    is_readable: Cell<bool>,
    /// A write that was asked for and has not landed. It lands before any later one.
    pending_write: RefCell<Option<(FieldName, ProxySettings)>>,
}

impl Machine {
    /// A machine on which a takeover has just begun, and has not written anything yet.
    fn new(initial: &ProxySettings) -> Self {
        let journal = Journal {
            instance: String::new(),
            desktop: DesktopKind::Kde,
            config_home: store::StoredPath("/".into()),
            bus: None,
            port: PORT,
            wanted: true,
            end_reason: None,
            deny: Vec::new(),
            bypass: vec!["localhost".into()],
            upstreams: vec![Upstream::of(initial, DesktopKind::Kde)],
            slots: [(SLOT.into(), Slot::released(initial.clone()))].into(),
        };
        Self {
            settings: RefCell::new(initial.clone()),
            journal: RefCell::new(journal),
            steps_until_crash: Cell::new(0),
            is_readable: Cell::new(true),
            pending_write: RefCell::new(None),
        }
    }

    fn step_or_crash(&self) -> Result<(), Refusal> {
        let Some(left) = self.steps_until_crash.get().checked_sub(1) else {
            return Err(Refusal::io("write")("it died"));
        };
        self.steps_until_crash.set(left);
        Ok(())
    }

    /// Reconciles as a new process would, with only the disk to go by. Returns whether it succeeded.
    fn reconcile(&self, health: Health, steps_until_crash: usize) -> bool {
        self.steps_until_crash.set(steps_until_crash);
        let mut journal = self.journal.borrow().clone();
        let mut save = |next: &Journal| {
            self.step_or_crash()?;
            self.journal.replace(next.clone());
            Ok(())
        };
        apply(&mut journal, self, health, &mut save).is_ok()
    }

    fn settings(&self) -> ProxySettings {
        self.settings.borrow().clone()
    }
}

impl Desktop for Machine {
    fn read(&self) -> Result<LiveSettings, Refusal> {
        let settings = self.is_readable.get().then(|| self.settings());
        Ok([(SLOT.into(), settings)].into())
    }

    fn write(&self, _: &str, live: &ProxySettings, wanted: &ProxySettings) -> Result<(), Refusal> {
        for field in wanted.changes_from(live) {
            self.flush()?;
            self.step_or_crash()?;
            self.pending_write.replace(Some((field, wanted.clone())));
            self.step_or_crash()?;
        }
        self.flush()
    }

    fn flush(&self) -> Result<(), Refusal> {
        let Some((field, wanted)) = self.pending_write.take() else { return Ok(()) };
        let mut settings = self.settings.borrow_mut();
        match field {
            FieldName::Mode => settings.mode = stored(wanted.mode.value),
            FieldName::Http => settings.http = stored(wanted.http.value),
            FieldName::Https => settings.https = stored(wanted.https.value),
            FieldName::Socks => settings.socks = stored(wanted.socks.value),
            FieldName::Bypass => settings.bypass = stored(wanted.bypass.value),
        }
        Ok(())
    }
}

/// A field as it would be read from a desktop.
fn stored<T: std::fmt::Debug>(value: T) -> Field<T> {
    let raw = RawValues::from([("text".into(), format!("{value:?}").into())]);
    Field::with_raw(value, raw)
}

#[derive(Debug, Clone)]
enum Step {
    Reconcile {
        health: Health,
        steps_until_crash: usize,
    },
    /// The user turns the takeover off, or the supervisor dies.
    End,
    SetReadable(bool),
    ForeignEdit(ForeignEdit),
}

/// A change that someone other than Airlock makes to the settings.
#[derive(Debug, Clone)]
enum ForeignEdit {
    Mode(Mode),
    Proxy(Endpoint, Schemes),
    Bypass,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Schemes {
    Http,
    Https,
    Both,
}

impl ForeignEdit {
    fn apply_to(&self, settings: &mut ProxySettings) {
        match self {
            Self::Mode(mode) => {
                settings.mode = stored(*mode);
                settings.unsupported = (*mode == Mode::Other).then(|| "a script".into());
            }
            Self::Proxy(proxy, schemes) => {
                settings.mode = stored(Mode::Manual);
                settings.unsupported = None;
                if *schemes != Schemes::Https {
                    settings.http = stored(Some(proxy.clone()));
                }
                if *schemes != Schemes::Http {
                    settings.https = stored(Some(proxy.clone()));
                }
            }
            Self::Bypass => settings.bypass = stored(vec![FOREIGN_BYPASS.into()]),
        }
    }
}

fn endpoint(host: &str, port: u16) -> Endpoint {
    Endpoint { host: host.into(), port }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let health = select(vec![Health::Serving, Health::Failing]);
    let reconcile = |(health, steps_until_crash)| Step::Reconcile { health, steps_until_crash };
    let modes = select(vec![Mode::Direct, Mode::Other]);
    let proxies = select(vec![
        Endpoint::loopback(10800),
        endpoint("127.0.0.11", PORT),
        endpoint("new.test", 8),
    ]);
    let schemes = select(vec![Schemes::Http, Schemes::Https, Schemes::Both]);
    let set_proxy = |(proxy, schemes)| Step::ForeignEdit(ForeignEdit::Proxy(proxy, schemes));
    let step = prop_oneof![
        8 => (health.clone(), Just(NO_CRASH)).prop_map(reconcile),
        6 => (health, 0..13usize).prop_map(reconcile),
        1 => Just(Step::End),
        1 => any::<bool>().prop_map(Step::SetReadable),
        1 => modes.prop_map(|mode| Step::ForeignEdit(ForeignEdit::Mode(mode))),
        1 => (proxies, schemes).prop_map(set_proxy),
        1 => Just(Step::ForeignEdit(ForeignEdit::Bypass)),
    ];
    prop::collection::vec(step, 0..24)
}

fn initial_settings() -> impl Strategy<Value = ProxySettings> {
    any::<[bool; 4]>().prop_map(|[is_on, has_web, has_socks, has_bypass]| {
        let web = has_web.then(|| endpoint("old.test", 3128));
        // A takeover refuses to start if a SOCKS proxy carries the web's traffic.
        let socks = (has_socks && (has_web || !is_on)).then(|| endpoint("socks.test", 1));
        ProxySettings {
            mode: stored(if is_on { Mode::Manual } else { Mode::Direct }),
            http: stored(web.clone()),
            https: stored(web),
            socks: stored(socks),
            bypass: stored(if has_bypass { vec!["mine.test".into()] } else { Vec::new() }),
            unsupported: None,
        }
    })
}

fn active(settings: &ProxySettings) -> [Option<&Endpoint>; 3] {
    let active = settings.active();
    [active.http, active.https, active.socks]
}

fn uses(settings: &ProxySettings, proxy: &Endpoint) -> bool {
    active(settings).contains(&Some(proxy))
}

fn uses_airlock(settings: &ProxySettings) -> bool {
    uses(settings, &Endpoint::loopback(PORT))
}

/// What someone else chose is still there, and still in use if it was.
fn assert_foreign_edits_kept(
    before: &ProxySettings,
    after: &ProxySettings,
    initial: &ProxySettings,
) {
    let ours = Endpoint::loopback(PORT);
    let is_foreign = |proxy: &Endpoint| {
        *proxy != ours
            && initial.http.value.as_ref() != Some(proxy)
            && initial.socks.value.as_ref() != Some(proxy)
    };
    for (before, after) in active(before).into_iter().zip(active(after)) {
        assert!(!before.is_some_and(is_foreign) || before == after);
    }
    assert!(before.mode.value != Mode::Other || after.mode.value == Mode::Other);

    let foreign_host = FOREIGN_BYPASS.to_owned();
    assert_eq!(
        before.bypass.value.contains(&foreign_host),
        after.bypass.value.contains(&foreign_host)
    );

    // Nor does Airlock switch on a proxy that nobody was using.
    for proxy in active(after).into_iter().flatten() {
        assert!(*proxy == ours || uses(before, proxy) || uses(initial, proxy), "{proxy}");
    }
}

proptest! {
    #![proptest_config(Config {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn never_stranded_never_foreign_and_off_is_final(
        initial in initial_settings(),
        steps in steps(),
    ) {
        let machine = Machine::new(&initial);
        let mut has_ended = false;
        let mut was_edited = false;
        for step in steps {
            match step {
                Step::Reconcile { health, steps_until_crash } => {
                    let before = machine.settings();
                    let had_pending_write = machine.pending_write.borrow().is_some();
                    let succeeded = machine.reconcile(health, steps_until_crash);
                    let after = machine.settings();
                    let is_readable = machine.is_readable.get();
                    assert_foreign_edits_kept(&before, &after, &initial);

                    if has_ended || health == Health::Failing {
                        prop_assert!(!(succeeded && is_readable && uses_airlock(&after)), "stranded");
                        let was_taken = !uses_airlock(&before) && uses_airlock(&after);
                        prop_assert!(had_pending_write || !was_taken, "taken");
                    }
                    prop_assert!(is_readable || had_pending_write || before == after);
                    let is_journalled = machine.journal.borrow().has_unreleased_slots();
                    prop_assert!(is_journalled || !uses_airlock(&after), "not journalled");
                }
                Step::End => {
                    machine.journal.borrow_mut().end(None);
                    has_ended = true;
                }
                Step::SetReadable(is_readable) => machine.is_readable.set(is_readable),
                Step::ForeignEdit(edit) => {
                    machine.flush().unwrap();
                    edit.apply_to(&mut machine.settings.borrow_mut());
                    was_edited = true;
                }
            }
        }

        machine.is_readable.set(true);
        if !has_ended && !was_edited {
            // The first pass may only undo a write that was cut short.
            prop_assert!(machine.reconcile(Health::Serving, NO_CRASH));
            prop_assert!(machine.reconcile(Health::Serving, NO_CRASH));
            prop_assert!(uses_airlock(&machine.settings()), "not resumed");
        }

        machine.journal.borrow_mut().end(None);
        prop_assert!(machine.reconcile(Health::Serving, NO_CRASH));
        prop_assert!(machine.journal.borrow().is_finished());
        machine.flush().unwrap();
        prop_assert!(!machine.settings().points_at(&Endpoint::loopback(PORT)));
        prop_assert!(was_edited || machine.settings() == initial, "not as it was");
    }
}

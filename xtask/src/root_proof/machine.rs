//! Boots one of Debian's kernels under software emulation.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal};
use tempfile::NamedTempFile;
use xtask::requirements::SYSTEM_PATH;

use super::apt::Apt;
use crate::workspace::run;

/// The modules that the machine needs, in the order in which they load.
const MODULES: &str = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci \
    netfs fscache 9pnet 9pnet_virtio 9p virtio_blk crc16 crc32c_generic mbcache jbd2 ext4";

/// Copies what is needed from the unpacked packages to `$1`. The modules in `$2` are numbered to
/// keep their order, and one that is built in has no file. The kernel comes last and in one step,
/// since it marks the directory as complete.
const COPY_FILES: &str = "cp bin/busybox $1/root
    number=10
    for module in $2; do
        number=$((number + 1))
        for file in $(find . -name $module.ko -o -name $module.ko.xz); do
            xz -dcf $file > $1/root/$number.ko
        done
    done
    cp boot/vmlinuz-* $1/vmlinuz.new; mv $1/vmlinuz.new $1/vmlinuz";
const PACK_INITRD: &str = "chmod +x init; find . | cpio --quiet -oH newc > ../initrd";

/// What starts each of the guest's results.
const RESULT_MARK: &str = "PROOF ";
const TIMEOUT_SECONDS: &str = "1800";
const DISK_BYTES: u64 = 64 << 20;

pub(super) struct Kernel {
    series: &'static str,
    /// Holds the kernel, its initial file system, and the log of each boot.
    directory: PathBuf,
}

impl Kernel {
    /// Downloads the kernel that `package` leads to, unless `directory` has it already.
    pub(super) fn fetch(
        apt: &Apt,
        directory: PathBuf,
        series: &'static str,
        package: &str,
    ) -> Result<Self> {
        let initrd_root = directory.join("root");
        if !directory.join("vmlinuz").exists() {
            let image = apt.first_dependency(package)?;
            let is_of_series = image.starts_with(&format!("linux-image-{series}."));
            ensure!(is_of_series, "{package} is now {image}");

            let unpacked = tempfile::tempdir()?;
            apt.unpack(&image, unpacked.path())?;
            apt.unpack("busybox-static", unpacked.path())?;
            fs::create_dir_all(&initrd_root)?;
            let mut copy = Command::new("sh");
            copy.args(["-ec", COPY_FILES, "sh"]).arg(&directory).arg(MODULES);
            run(copy.current_dir(&unpacked))?;
        }
        fs::write(initrd_root.join("init"), include_str!("init.sh"))?;
        run(Command::new("sh").args(["-ec", PACK_INITRD]).current_dir(initrd_root))?;
        Ok(Self { series, directory })
    }

    /// Runs one step of `guest.sh`, and returns its results. The machine is killed when it says
    /// that it is done, so nothing that it has not synced reaches its disk.
    pub(super) fn boot(
        &self,
        payload: &Path,
        step: &str,
        disk: Option<&Path>,
    ) -> Result<Vec<String>> {
        let log_path = self.directory.join(format!("{step}.log"));
        let mut log = File::create(&log_path)?;
        let mut machine = self.qemu(payload, step, disk).spawn()?;
        let console = BufReader::new(machine.stdout.take().context("no console")?);

        let mut results = Vec::new();
        for line in console.split(b'\n') {
            let line = line?;
            log.write_all(&line)?;
            log.write_all(b"\n")?;
            match String::from_utf8_lossy(&line).trim_end().split_once(RESULT_MARK) {
                Some((_, "done")) => {
                    rustix::process::kill_process_group(Pid::from_child(&machine), Signal::KILL)?;
                    machine.wait()?;
                    println!("{}: {step}: {} results", self.series, results.len());
                    return Ok(results);
                }
                Some((_, result)) => results.push(result.to_owned()),
                None => {}
            }
        }
        machine.wait()?;
        bail!("the machine did not finish: see {log_path:?}")
    }

    /// QEMU in a process group of its own, with its console on a pipe.
    fn qemu(&self, payload: &Path, step: &str, disk: Option<&Path>) -> Command {
        let mut qemu = Command::new("timeout");
        qemu.args(["--signal=KILL", TIMEOUT_SECONDS, "qemu-system-x86_64"]);
        qemu.args(["-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2048"]);
        qemu.args(["-nic", "none", "-no-reboot", "-nographic", "-monitor", "none", "-vga", "none"]);
        qemu.arg("-kernel").arg(self.directory.join("vmlinuz"));
        qemu.arg("-initrd").arg(self.directory.join("initrd"));
        qemu.arg("-append");
        qemu.arg(format!("console=ttyS0 quiet panic=-1 mitigations=off AIRLOCK_PROOF={step}"));

        for (tag, path) in [("usr", Path::new("/usr")), ("payload", payload)] {
            let path = option_value(path);
            let options = "security_model=none,readonly=on,multidevs=remap";
            qemu.arg("-virtfs").arg(format!("local,path={path},mount_tag={tag},{options}"));
        }
        if let Some(disk) = disk {
            qemu.arg("-drive").arg(format!("file={},format=raw,if=virtio", option_value(disk)));
        }
        qemu.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped());
        qemu
    }
}

/// An empty ext4 image. QEMU locks its disks, so each run has a new file that nothing else can hold.
pub(super) fn blank_disk() -> Result<NamedTempFile> {
    let disk = NamedTempFile::new()?;
    disk.as_file().set_len(DISK_BYTES)?;
    run(Command::new("mkfs.ext4").arg("-q").arg(disk.path()).env("PATH", SYSTEM_PATH))?;
    Ok(disk)
}

/// In QEMU's options, a comma is written twice.
fn option_value(path: &Path) -> String {
    path.display().to_string().replace(',', ",,")
}

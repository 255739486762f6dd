# Prints what a machine says of itself, in sections.
exec 2>/dev/null
section() { printf '\n@@%s\n' "$1"; }
section machine; uname -m
section kernel_machine; cat /proc/sys/kernel/arch
section system; uname -s
section release; uname -r
section hostname; uname -n
section distribution; (. /etc/os-release && echo "$PRETTY_NAME")
section board; cat /proc/device-tree/model || cat /sys/class/dmi/id/product_name
section vendor; cat /sys/class/dmi/id/sys_vendor
section hypervisor; systemd-detect-virt --vm
section parent; readlink "/proc/$PPID/exe"
section cpuinfo; cat /proc/cpuinfo
section cpu; [ -e /proc/cpuinfo ] || sysctl -n machdep.cpu.brand_string
exit 0

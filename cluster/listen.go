package cluster

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-sockaddr"
)

// listen takes one port number for both TCP and UDP.
func listen(address string) (net.Listener, *net.UDPConn, error) {
	for attempt := 1; ; attempt++ {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return nil, nil, err
		}
		bound := listener.Addr().(*net.TCPAddr)
		packets, err := net.ListenUDP("udp", &net.UDPAddr{IP: bound.IP, Port: bound.Port, Zone: bound.Zone})
		if err == nil {
			return listener, packets, nil
		}
		_ = listener.Close()
		if anyPort := strings.HasSuffix(address, ":0"); !anyPort || attempt == 10 {
			return nil, nil, err
		}
	}
}

func advertised(ctx context.Context, config Config, bound netip.AddrPort) (address string, endpoint netip.AddrPort, err error) {
	host, _, _ := net.SplitHostPort(config.Listen)
	portNumber, ip := bound.Port(), bound.Addr().Unmap()
	if ip.IsUnspecified() {
		private, _ := sockaddr.GetPrivateIP()
		host = private
		if private == "" && config.Advertise == "" {
			return "", endpoint, fmt.Errorf("%w: this machine has no private address for peers to dial: give --cluster-advertise", ErrConfig)
		}
		if ip, err = netip.ParseAddr(private); err != nil {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
	}
	if config.Advertise == "" {
		return net.JoinHostPort(host, strconv.Itoa(int(portNumber))), netip.AddrPortFrom(ip, portNumber), nil
	}
	host, portText, _ := net.SplitHostPort(config.Advertise)
	number, _ := strconv.ParseUint(portText, 10, 16)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// A name may resolve only once the node is up. Packets then go to the machine's own address.
	if resolved, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host); err == nil {
		isOwn := func(candidate netip.Addr) bool { return candidate.Unmap() == ip }
		if !slices.ContainsFunc(resolved, isOwn) {
			ip = resolved[0]
		}
	}
	return config.Advertise, netip.AddrPortFrom(ip, uint16(number)), nil
}

package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
)

// The PROXY protocol, as HAProxy defines it.
const (
	proxyV1Start     = "PROXY "
	proxyV1MaxLength = 107
	proxyV2Signature = "\r\n\r\n\x00\r\nQUIT\n"
	proxyV2Local     = 0x20
	proxyV2Proxy     = 0x21
	proxyV2TCP4      = 0x11
	proxyV2TCP6      = 0x21
)

var errProxyHeader = errors.New("malformed PROXY protocol header")

func startsProxyHeader(first []byte) bool {
	return strings.HasPrefix(proxyV1Start, string(first)) || strings.HasPrefix(proxyV2Signature, string(first))
}

// readProxyHeader reads a header of either version and not a byte more. The address is not
// valid if the header names no client, as in a load balancer's own health check.
func readProxyHeader(r io.Reader) (netip.AddrPort, error) {
	// The shortest header, "PROXY UNKNOWN\r\n", is longer than this.
	start := make([]byte, len(proxyV2Signature))
	if _, err := io.ReadFull(r, start); err != nil {
		return netip.AddrPort{}, err
	}
	read := readProxyV1
	if string(start) == proxyV2Signature {
		read = readProxyV2
	}
	client, err := read(io.MultiReader(bytes.NewReader(start), r))
	return netip.AddrPortFrom(client.Addr().Unmap().WithZone(""), client.Port()), err
}

func readProxyV1(r io.Reader) (netip.AddrPort, error) {
	line := make([]byte, 0, proxyV1MaxLength)
	for !bytes.HasSuffix(line, []byte("\r\n")) {
		if len(line) == proxyV1MaxLength {
			return netip.AddrPort{}, errProxyHeader
		}
		line = line[:len(line)+1]
		if _, err := io.ReadFull(r, line[len(line)-1:]); err != nil {
			return netip.AddrPort{}, err
		}
	}
	rest, ok := strings.CutPrefix(string(line), proxyV1Start)
	fields := strings.Fields(rest)
	if ok && len(fields) > 0 && fields[0] == "UNKNOWN" {
		return netip.AddrPort{}, nil
	}
	if !ok || len(fields) != 5 || (fields[0] != "TCP4" && fields[0] != "TCP6") {
		return netip.AddrPort{}, errProxyHeader
	}
	client, err := netip.ParseAddrPort(net.JoinHostPort(fields[1], fields[3]))
	if err != nil {
		return netip.AddrPort{}, errProxyHeader
	}
	return client, nil
}

func readProxyV2(r io.Reader) (netip.AddrPort, error) {
	var header struct {
		Signature       [len(proxyV2Signature)]byte
		Command, Family byte
		Length          uint16
	}
	if err := binary.Read(r, binary.BigEndian, &header); err != nil {
		return netip.AddrPort{}, err
	}
	if header.Command != proxyV2Local && header.Command != proxyV2Proxy {
		return netip.AddrPort{}, errProxyHeader
	}
	body := make([]byte, header.Length)
	if _, err := io.ReadFull(r, body); err != nil {
		return netip.AddrPort{}, err
	}
	size := map[byte]int{proxyV2TCP4: net.IPv4len, proxyV2TCP6: net.IPv6len}[header.Family]
	if header.Command == proxyV2Local || size == 0 {
		return netip.AddrPort{}, nil
	}
	// Source and destination address, then source and destination port.
	if len(body) < 2*size+4 {
		return netip.AddrPort{}, errProxyHeader
	}
	ip, _ := netip.AddrFromSlice(body[:size])
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(body[2*size:])), nil
}

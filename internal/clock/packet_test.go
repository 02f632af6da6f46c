package clock

import (
	"bytes"
	"errors"
	"testing"

	"github.com/tejime/tejime/internal/clock/protocol"
	"github.com/tejime/tejime/internal/instant"
)

func samplePacket(secret string) ([]byte, protocol.Reply) {
	reply := protocol.Reply{Nonce: 1, Cluster: 2, Epoch: 3, Time: instant.Interval{Earliest: 4, Latest: 5}, Ceiling: 6}
	return newCodec(secret).encode(nil, kindReply, reply), reply
}

func TestPacketIsAcceptedOnlyAsSent(t *testing.T) {
	packet, want := samplePacket("secret")
	c := newCodec("secret")
	if kind, got, err := c.decode(packet); err != nil || kind != kindReply || got != want {
		t.Fatalf("got %v, %+v, %v", kind, got, err)
	}
	for bit := range 8 * len(packet) {
		changed := bytes.Clone(packet)
		changed[bit/8] ^= 1 << (bit % 8)
		if _, _, err := c.decode(changed); err == nil || errors.Is(err, errPacketVersion) != (bit/8 == 6) {
			t.Errorf("with bit %d changed: %v", bit, err)
		}
	}
	for _, secret := range []string{"", "another"} {
		if _, _, err := newCodec(secret).decode(packet); !errors.Is(err, errPacketSecret) {
			t.Errorf("with the secret %q: %v", secret, err)
		}
	}
}

func FuzzPacket(f *testing.F) {
	packet, _ := samplePacket("")
	f.Add(packet, false)
	f.Add(packet[:signedBytes], true)
	f.Add([]byte(packetMagic), false)
	c := newCodec("")
	f.Fuzz(func(t *testing.T, p []byte, sign bool) {
		if sign { // a fuzzer would never get past the signature by itself
			p = append(bytes.Clone(p), c.sign(p)...)
		}
		if kind, body, err := c.decode(p); err == nil && !bytes.Equal(c.encode(nil, kind, body), p) {
			t.Errorf("%x decodes to %+v, which encodes differently", p, body)
		}
	})
}

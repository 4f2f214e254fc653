namespace NrealObserver.Core
{
    using System;
    using System.Security.Cryptography;

    /// <summary>One connection's challenge and response, in which each end proves that it has the pairing key.</summary>
    internal sealed class KeyExchange
    {
        const int NonceSize = 16, SignatureSize = 32;

        readonly byte[] key;
        readonly ByteWriter nonces = new ByteWriter(2 * NonceSize);

        public KeyExchange(string hexKey)
        {
            key = new byte[hexKey.Length / 2];
            for (int i = 0; i < key.Length; i++) key[i] = Convert.ToByte(hexKey.Substring(2 * i, 2), 16);
        }

        public void WriteChallenge(ByteWriter writer)
        {
            var nonce = new byte[NonceSize];
            using (var random = new RNGCryptoServiceProvider()) random.GetBytes(nonce);
            nonces.Raw(nonce);
            int frame = writer.BeginFrame(MessageId.KeyChallenge);
            writer.Raw(nonce);
            writer.Raw(Sign("challenge"));
            writer.EndFrame(frame);
        }

        /// <summary>Call it once, with the body of the service's KeyAnswer.</summary>
        public bool IsProvedBy(ByteReader answer)
        {
            if (answer.Remaining != NonceSize + SignatureSize) return false;
            for (int i = 0; i < NonceSize; i++) nonces.U8(answer.U8());
            int difference = 0;
            foreach (byte expected in Sign("answer")) difference |= expected ^ answer.U8();
            return difference == 0;
        }

        public void WriteProof(ByteWriter writer)
        {
            int frame = writer.BeginFrame(MessageId.KeyProof);
            writer.Raw(Sign("proof"));
            writer.EndFrame(frame);
        }

        byte[] Sign(string purpose)
        {
            var message = new ByteWriter(64);
            message.Utf8(purpose);
            message.Raw(nonces.Bytes, 0, nonces.Length);
            using (var hmac = new HMACSHA256(key)) return hmac.ComputeHash(message.Bytes, 0, message.Length);
        }
    }
}

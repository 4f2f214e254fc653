namespace NrealObserver.Core
{
    using System.Linq;
    using System.Net;

    /// <summary>Where the service takes a view connection, and the ticket that opens it.</summary>
    internal sealed class ViewOffer
    {
        const int TicketSize = 24;

        public ViewOffer(IPAddress service, ByteReader body)
        {
            EndPoint = new IPEndPoint(service, body.U16());
            Ticket = body.Slice(TicketSize).Rest.ToArray();
        }

        public IPEndPoint EndPoint { get; }
        public byte[] Ticket { get; }

        public bool SameAs(ViewOffer other) => EndPoint.Equals(other.EndPoint) && Ticket.SequenceEqual(other.Ticket);
    }
}
